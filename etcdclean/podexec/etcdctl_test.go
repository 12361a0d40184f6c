package podexec

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/etcdclean"
)

func parse(text string) ([]etcdclean.Member, error) {
	var list memberList
	if err := json.Unmarshal([]byte(text), &list); err != nil {
		return nil, err
	}
	return list.convert()
}

func TestMemberListKeepsLargeIDsAndLearners(t *testing.T) {
	got, err := parse(`{"members":[{"ID":18446744073709551615,"peerURLs":["https://192.0.2.1:2380"],"isLearner":true}]}`)
	want := []etcdclean.Member{{ID: 1<<64 - 1, PeerURLs: []string{"https://192.0.2.1:2380"}, Learner: true}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, diff %s", err, diff)
	}
}

func TestAnUnusableMemberListIsAnError(t *testing.T) {
	// The last is what ETCDCTL_HEX gives, and it leaves isLearner out.
	for _, text := range []string{``, `{}`, `{"members":[{"name":"cp-1"}]}`, `{"members":[{"ID":"9e737febb6b99eee"}]}`} {
		if got, err := parse(text); err == nil {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestErrorsCarryEtcdctlsWordsAlone(t *testing.T) {
	for stderr, want := range map[string]string{
		"": "exit 1",
		"Error: unknown flag: --x\nUsage:\n  etcdctl member list\n":                                "etcdctl: exit 1: Error: unknown flag: --x",
		`{"level":"warn","error":"rpc error"}` + "\nError: etcdserver: member not found\n":         "etcdctl: exit 1: Error: etcdserver: member not found",
		`{"level":"warn","error":"x509: expired"}` + "\nError: context deadline exceeded\n\nnoise": "etcdctl: exit 1: Error: context deadline exceeded x509: expired",
	} {
		if got := explain(errors.New("exit 1"), stderr).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOutputIsBounded(t *testing.T) {
	var b buffer
	_, _ = b.Write(make([]byte, maxOutput))
	if b.overflowed() {
		t.Error("the limit itself overflowed")
	}
	if _, _ = b.Write([]byte{0}); !b.overflowed() || len(b.bytes()) != maxOutput {
		t.Errorf("kept %d bytes", len(b.bytes()))
	}
}
