package kubevirt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/instances/kubevirt"
)

func TestCredentialsPrintWithoutTheirSecrets(t *testing.T) {
	c := kubevirt.Credentials{Token: "hunter2", KeyPEM: "hunter2"}
	if text := fmt.Sprintf("%v %+v %#v %v", c, c, c, &c); strings.Contains(text, "hunter2") {
		t.Errorf("printed %s", text)
	}
}
