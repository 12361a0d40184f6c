// Command image packs static builds of examples/ccm, one for each architecture, into an OCI archive.
// It needs no daemon or registry, and the same input gives the same bytes.
//
//	image -o ccm.oci.tar [-version v1.2.3] [-ca FILE] BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
)

// The image names no user, so it runs as root unless a Pod says otherwise, as our chart does.
// Harvester's stock Deployment names none either, and mounts a host file that only root can read.
var runConfig = containerConfig{Entrypoint: []string{"/ccm"}, Env: []string{"PATH=/usr/bin:/bin"}}

// stockCommands are what the stock Deployments run in place of the entry point.
var stockCommands = []string{"usr/bin/harvester-cloud-provider", "bin/kubevirt-cloud-controller-manager", "bin/vsphere-cloud-controller-manager"}

func main() {
	out := flag.String("o", "ccm.oci.tar", "the file to write")
	version := flag.String("version", "dev", "the image's tag")
	ca := flag.String("ca", "/etc/ssl/certs/ca-certificates.crt", "the certificates that the image trusts")
	layerOnly := flag.Bool("layer", false, "write only the first binary's file system, as a .tar.gz")
	flag.Parse()
	if err := run(*out, *version, *ca, *layerOnly, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(out, version, caFile string, layerOnly bool, binaries []string) error {
	if len(binaries) == 0 {
		return errors.New("name a static Linux binary for each architecture")
	}
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return fmt.Errorf("-ca: %w", err)
	}
	var layers []layer
	for _, path := range binaries {
		l, err := newLayer(path, ca)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if slices.ContainsFunc(layers, func(o layer) bool { return o.arch == l.arch }) {
			return fmt.Errorf("%s is a second binary for %s", path, l.arch)
		}
		layers = append(layers, l)
	}
	data := layers[0].gzipped
	if !layerOnly {
		if data, err = archive(version, layers); err != nil {
			return err
		}
	}
	return os.WriteFile(out, data, 0o644)
}

// A layer is the whole file system for one architecture.
type layer struct {
	arch, diffID string
	gzipped      []byte
}

func newLayer(path string, ca []byte) (layer, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return layer{}, err
	}
	arch, err := architecture(binary)
	if err != nil {
		return layer{}, err
	}
	var files []file
	for _, dir := range []string{"bin/", "etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/bin/"} {
		files = append(files, file{Header: tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}})
	}
	files = append(files, regular("ccm", 0o755, binary), regular("etc/ssl/certs/ca-certificates.crt", 0o644, ca))
	for _, name := range stockCommands {
		files = append(files, file{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: "/ccm", Mode: 0o777}})
	}
	plain, err := pack(files)
	if err != nil {
		return layer{}, err
	}
	var gzipped bytes.Buffer
	w, err := gzip.NewWriterLevel(&gzipped, gzip.BestSpeed)
	if err != nil {
		return layer{}, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return layer{arch: arch, diffID: digest(plain), gzipped: gzipped.Bytes()}, err
}

func architecture(binary []byte) (string, error) {
	f, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux binary: %w", err)
	}
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("it needs a C library, and the image has none; build it with CGO_ENABLED=0")
	}
	arch := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_PPC64: "ppc64le"}[f.Machine]
	if arch == "" || f.Data != elf.ELFDATA2LSB {
		return "", errors.New("want a binary for amd64, arm64 or ppc64le")
	}
	return arch, nil
}
