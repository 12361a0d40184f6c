package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances/vsphere/vsphereprovision"
)

func TestBadFlagsAreNamed(t *testing.T) {
	missing, empty := filepath.Join(t.TempDir(), "missing"), filepath.Join(t.TempDir(), "empty")
	must(t, os.WriteFile(empty, nil, 0o600))
	for want, args := range map[string][]string{
		"--installation":   {"--vsphere-config=" + missing},
		"--vsphere-config": {"--installation=lab"},
		"--distribution":   {"--installation=lab", "--vsphere-config=" + missing, "--distribution=k3s"},
		"--poll":           {"--installation=lab", "--vsphere-config=" + missing, "--poll=0"},
		missing:            {"--installation=lab", "--vsphere-config=" + missing},
		empty:              {"--installation=lab", "--harvester-config=" + empty},
	} {
		err := run(t.Context(), parse(t, args...), func() (*rest.Config, error) {
			return &rest.Config{Host: "http://127.0.0.1", Dial: noNetwork}, nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %s", args, err, want)
		}
	}
}

func noNetwork(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("this test has no network")
}

func TestAPlatformWithNoConfigIsNamed(t *testing.T) {
	if _, err := (platforms{}).provisioner(KitMachineSpec{VSphere: &vsphereprovision.Spec{}}); err == nil || !strings.Contains(err.Error(), "--vsphere-config") {
		t.Errorf("got %v", err)
	}
}

// The API server silently drops a field that the schema lacks.
func TestCRDHasExactlyTheFieldsOfTheGoTypes(t *testing.T) {
	var crd apiextensionsv1.CustomResourceDefinition
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(readObjects(t, "config/crd.yaml")[0].Object, &crd, true))
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties
	compareSchema(t, "spec", reflect.TypeFor[KitMachineSpec](), root["spec"])
	compareSchema(t, "status", reflect.TypeFor[KitMachineStatus](), root["status"])
}

func compareSchema(t *testing.T, path string, typ reflect.Type, schema apiextensionsv1.JSONSchemaProps) {
	switch {
	case typ == reflect.TypeFor[resource.Quantity]() || typ == reflect.TypeFor[metav1.Time]():
	case typ.Kind() == reflect.Pointer:
		compareSchema(t, path, typ.Elem(), schema)
	case typ.Kind() == reflect.Slice && schema.Items != nil:
		compareSchema(t, path+"[]", typ.Elem(), *schema.Items.Schema)
	case typ.Kind() == reflect.Struct:
		var fields []string
		for field := range typ.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" {
				fields = append(fields, name)
				compareSchema(t, path+"."+name, field.Type, schema.Properties[name])
			}
		}
		if slices.Sort(fields); !slices.Equal(fields, slices.Sorted(maps.Keys(schema.Properties))) {
			t.Errorf("%s has %q in Go, and %q in the CRD", path, fields, slices.Sorted(maps.Keys(schema.Properties)))
		}
	default:
		want := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Map: "object", reflect.Slice: "array"}[typ.Kind()]
		if want = cmp.Or(want, "integer"); schema.Type != want {
			t.Errorf("%s is %q in the CRD, want %s", path, schema.Type, want)
		}
	}
}
