package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const mediaPrefix = "application/vnd.oci.image."

// The parts of the OCI image specification that we write.
type (
	platform struct {
		Architecture string `json:"architecture"`
		OS           string `json:"os"`
	}
	descriptor struct {
		MediaType   string            `json:"mediaType"`
		Digest      string            `json:"digest"`
		Size        int               `json:"size"`
		Platform    *platform         `json:"platform,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	// A manifest is also an index.
	manifest struct {
		SchemaVersion int          `json:"schemaVersion"`
		MediaType     string       `json:"mediaType"`
		Config        *descriptor  `json:"config,omitempty"`
		Layers        []descriptor `json:"layers,omitempty"`
		Manifests     []descriptor `json:"manifests,omitempty"`
	}
	imageConfig struct {
		platform
		Config containerConfig `json:"config"`
		RootFS rootFS          `json:"rootfs"`
	}
	containerConfig struct{ Entrypoint, Env []string }
	rootFS          struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	}
)

// archive returns an OCI layout, as a tar file, that holds one image with a manifest for each layer.
func archive(version string, layers []layer) ([]byte, error) {
	var files []file
	blob := func(kind string, data []byte) descriptor {
		d := descriptor{MediaType: mediaPrefix + kind, Digest: digest(data), Size: len(data)}
		files = append(files, regular("blobs/"+strings.Replace(d.Digest, ":", "/", 1), 0o644, data))
		return d
	}
	index := manifest{SchemaVersion: 2, MediaType: mediaPrefix + "index.v1+json"}
	for _, l := range layers {
		on := platform{Architecture: l.arch, OS: "linux"}
		config := blob("config.v1+json", encode(imageConfig{on, runConfig, rootFS{"layers", []string{l.diffID}}}))
		d := blob("manifest.v1+json", encode(manifest{
			SchemaVersion: 2, MediaType: mediaPrefix + "manifest.v1+json",
			Config: &config, Layers: []descriptor{blob("layer.v1.tar+gzip", l.gzipped)},
		}))
		d.Platform = &on
		index.Manifests = append(index.Manifests, d)
	}
	image := blob("index.v1+json", encode(index))
	image.Annotations = map[string]string{"org.opencontainers.image.ref.name": version}
	index.Manifests = []descriptor{image}
	return pack(append(files, regular("index.json", 0o644, encode(index)), regular("oci-layout", 0o644, []byte(`{"imageLayoutVersion":"1.0.0"}`))))
}

func encode[T manifest | imageConfig](v T) []byte {
	data, _ := json.Marshal(v) // both always encode
	return data
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

type file struct {
	tar.Header
	data []byte
}

func regular(name string, mode int64, data []byte) file {
	return file{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(data))}, data}
}

func pack(files []file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		err := w.WriteHeader(&f.Header)
		if _, writeErr := w.Write(f.data); err != nil || writeErr != nil {
			return nil, errors.Join(err, writeErr)
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
