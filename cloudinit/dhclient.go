package cloudinit

import (
	_ "embed"

	"github.com/providerkit/providerkit/internal/yamltree"
)

var (
	//go:embed dhclient/hook.sh
	dhclientHook string

	//go:embed dhclient/start.sh
	dhclientStart string
)

// installHook replaces the file whole, since a running client may call it at any time.
const installHook = `set -e
mkdir -p /var/lib/providerkit/dhclient
cd /var/lib/providerkit/dhclient
printf %s "$1" >hook.new
chmod 755 hook.new
mv -f hook.new hook
`

// dhclientCommands returns entries for bootcmd. That runs before write_files, so it has to make its own files.
func dhclientCommands(nics []string) []*yamltree.Node {
	if len(nics) == 0 {
		return nil
	}
	return []*yamltree.Node{
		yamltree.Strings(Shell(installHook, dhclientHook)),
		yamltree.Strings(Shell(dhclientStart, nics...)),
	}
}
