package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// program writes the headers of a Linux binary. The real image is run in internal/e2e/ccm.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	path := filepath.Join(t.TempDir(), "ccm")
	if err != nil || os.WriteFile(path, data, 0o600) != nil {
		t.Fatal("could not write it", err)
	}
	return path
}

func TestOnlyStaticBinariesMakeAnImageAndAlwaysTheSame(t *testing.T) {
	out, arm := filepath.Join(t.TempDir(), "out"), program(t, elf.EM_AARCH64, elf.PT_LOAD)
	for want, binaries := range map[string][]string{
		"name a static":           nil,
		"not a Linux binary":      {"main.go"},
		"CGO_ENABLED=0":           {program(t, elf.EM_X86_64, elf.PT_INTERP)},
		"want a binary for":       {program(t, elf.EM_RISCV, elf.PT_LOAD)},
		"second binary for arm64": {arm, arm},
	} {
		if err := run(out, "v1", "main.go", false, binaries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	var images [2][]byte
	for i := range images {
		err := run(out, "v1", "main.go", false, []string{arm, program(t, elf.EM_PPC64, elf.PT_LOAD)})
		if images[i], _ = os.ReadFile(out); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(images[0], images[1]) || !bytes.Contains(images[0], []byte(`"architecture":"ppc64le"`)) {
		t.Error("the images differ, or lack an architecture")
	}
}
