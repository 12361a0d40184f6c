package translate

import (
	"testing"

	"github.com/vmware/govmomi/vim25/types"
)

func TestOSNamesAreThoseAlreadyOnNodes(t *testing.T) {
	for id, want := range map[string]string{
		"ubuntu64Guest": "ubuntu", "vmwarePhoton64Guest": "photon", "coreos64Guest": "coreos", "centos64Guest": "centos64",
		"centos7_64Guest": "centos7", "rhel10_64Guest": "rhel10", "debian10Guest": "debian10", "oracleLinux64Guest": "oracleLinux",
		"other3xLinux64Guest": "linux", "otherGuest64": "other", "windows9Server64Guest": "win10server", "winNetWebGuest": "winnetweb",
		"other4xLinux64Guest": "unknown", "centos8_64Guest": "unknown", "debian11_64Guest": "unknown", "sles15_64Guest": "unknown",
		"windows2019srv_64Guest": "unknown", "ubuntu64": "unknown", "": "unknown",
	} {
		if got := osName(id); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
	known := 0
	for _, id := range types.VirtualMachineGuestOsIdentifier("").Strings() {
		if osName(id) != "unknown" {
			known++
		}
	}
	if known != 151 {
		t.Errorf("%d of vSphere's guest IDs have a name", known)
	}
}
