package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestQuickstartShowsWhatItSays(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	tables := strings.Split(out.String(), "NAME ")[1:]
	if len(tables) != 4 {
		t.Fatalf("%d tables:\n%s", len(tables), &out)
	}
	const foreign = `edge-1 +NotReady +- +- +- +byoh://edge-1`
	for i, rows := range [][]string{
		{foreign, `vsphere-1 +Ready +uninitialized +- +- +-`, `powervs-1 +Ready +uninitialized`},
		{
			foreign, `vsphere-1 +Ready +- +192.0.2.11 +zone-0-\d +vsphere://`, `powervs-1 +Ready +- +192.0.2.16 +osa21 +ibmpowervs://`,
			`nutanix-1 +Ready +- +192.0.2.14 +pe-1 +nutanix://`, `nutanix-2 +Ready +- +192.0.2.15 +pe-1 +nutanix://`,
			`proxmox-1 +Ready +- +192.0.2.17 +pve-2 +proxmox://region-1/100`,
		},
		{foreign, `vsphere-2 +NotReady +- +192.0.2.12`, `vsphere-3 +NotReady +- +192.0.2.13`},
		{foreign, `vsphere-1 +Ready +- `, `vsphere-2 +NotReady +shutdown`},
	} {
		for _, row := range rows {
			if !regexp.MustCompile(`(?m)^` + row).MatchString(tables[i]) {
				t.Errorf("table %d lacks %s:\n%s", i+1, row, tables[i])
			}
		}
	}
	if strings.Contains(tables[3], "vsphere-3") {
		t.Errorf("the destroyed VM's Node is still there:\n%s", tables[3])
	}
}
