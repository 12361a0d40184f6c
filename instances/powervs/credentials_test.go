package powervs_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances/powervs"
)

func TestCredentialsPrintWithoutTheirSecrets(t *testing.T) {
	c := powervs.Credentials{APIKey: "hunter2"}
	if text := fmt.Sprintf("%v %+v %#v %v", c, c, c, &c); strings.Contains(text, "hunter2") {
		t.Errorf("printed %s", text)
	}
}
