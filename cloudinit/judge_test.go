package cloudinit_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv/judge"
)

func TestMain(m *testing.M) { os.Exit(judge.Main(m)) }

func eachCloudInit(t *testing.T, test func(*testing.T, *judge.Judge)) {
	for _, j := range []*judge.Judge{judge.Old, judge.New} {
		t.Run(j.Age, func(t *testing.T) { test(t, j.Start(t)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }
