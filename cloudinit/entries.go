package cloudinit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/internal/jinja"
	"github.com/providerkit/providerkit/internal/yamltree"
)

// A spoiler is an entry of a list on which cloud-init gives up the list, other documents' entries included.
type spoiler struct {
	line             int
	rule, cause, fix string
}

// spoilers finds those of a cloud-config. It passes over a line whose jinja does more than fill in a value.
func (d *document) spoilers() []spoiler {
	var found []spoiler
	for _, key := range []string{"bootcmd", "runcmd"} {
		for _, command := range items(d.tree.Get(key)) {
			const fix = "put the command in quotes"
			if command.Kind == yamltree.Map {
				found = append(found, spoiler{command.Line, "command-is-map", "a colon and a space make this command a map, and cloud-init then runs none of " + key, fix})
			} else if booleanOrNumber(command) {
				found = append(found, spoiler{command.Line, "command-not-text", "this command is a boolean or a number, and cloud-init then runs none of " + key, fix})
			}
		}
	}
	for _, file := range items(d.tree.Get("write_files")) {
		const rule, stops = "file-entry", ", and cloud-init stops writing files there"
		if content := file.Get("content"); file.Kind != yamltree.Map {
			found = append(found, spoiler{file.Line, rule, "this entry of write_files is not a map" + stops, `start it with "- path:"`})
		} else if content != nil && (content.Kind != yamltree.Scalar || booleanOrNumber(content)) {
			found = append(found, spoiler{content.Line, rule, "this file's content is not text" + stops, `put it in quotes, or under "content: |"`})
		}
	}
	if len(found) == 0 {
		return nil
	}
	shaped := map[int]bool{}
	for _, p := range d.pieces {
		shaped[p.Line] = shaped[p.Line] || p.Kind != jinja.Text && p.Variable() == ""
	}
	return slices.DeleteFunc(found, func(s spoiler) bool { return shaped[s.line] })
}

func items(list *yamltree.Node) []*yamltree.Node {
	if list == nil {
		return nil
	}
	return list.Items
}

var decimal = regexp.MustCompile(`^[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

func booleanOrNumber(n *yamltree.Node) bool {
	if n.Kind != yamltree.Scalar || n.Style != yamltree.Plain || n.Tag != "" {
		return false
	}
	_, boolean := n.Boolean()
	return boolean || decimal.MatchString(n.Text)
}

// exitLine returns the line of a runcmd entry that ends by leaving the shell, or 0. All entries share one.
func (d *document) exitLine() int {
	for _, command := range items(d.tree.Get("runcmd")) {
		text := strings.TrimRight(command.Text, " \n")
		if last := text[strings.LastIndexByte(text, '\n')+1:]; last == "exit" || last == "exit 0" {
			return command.Line
		}
	}
	return 0
}
