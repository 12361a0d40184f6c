package cloudinit

import (
	_ "embed"
	"regexp"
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
