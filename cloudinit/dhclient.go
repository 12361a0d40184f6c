package cloudinit

import (
	_ "embed"
	"regexp"

	"github.com/providerkit/providerkit/netconfig"
)

var (
	//go:embed dhclient/hook.sh
	dhclientHook string

	//go:embed dhclient/service.sh
	dhclientService string

	//go:embed dhclient/install.sh
	dhclientInstall string
)

var shellComment = regexp.MustCompile(`(?m)^ *(# .*)?\n`)

// dhclientCommands returns entries for bootcmd. That runs before write_files, so it has to make its own files.
// The scripts go without their comments, since some platforms take little user-data.
func dhclientCommands(nics []string) []Command {
	if len(nics) == 0 {
		return nil
	}
	bare := func(script string) string { return shellComment.ReplaceAllString(script, "") }
	return []Command{Shell(bare(dhclientInstall), append([]string{bare(dhclientHook), bare(dhclientService)}, nics...)...)}
}

var kernelName = regexp.MustCompile(`^eth\d+$`)

// idleNetwork has the guest bring the NICs up and no more, so that cloud-init does not start the guest's own
// client. Disabling the network would do that too, but networkd then waits two minutes for a link to manage.
func idleNetwork(nics []string) netconfig.Config {
	var c netconfig.Config
	for _, name := range nics {
		nic := netconfig.Interface{Name: name, AcceptRA: new(bool)}
		if kernelName.MatchString(name) {
			nic.Match = netconfig.Match{Name: "e*", KeepName: true} // guests with netplan have other names
		}
		c.Interfaces = append(c.Interfaces, nic)
	}
	return c
}
