package cloudinit

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
)

// Additions are what a provider adds to the bootstrap payload. All text is taken literally:
// none is read as YAML, jinja or shell.
type Additions struct {
	Users        []User
	SSHKeys      []string // for the image's default user, which then stays even if the payload lists users without it
	Packages     []string
	Files        []File
	BootCommands []Command // at every boot, before files are written
	Commands     []Command // at the first boot, after packages are installed
	GuestAgent   GuestAgent
}

// A User is an account to create. It does not take the place of the image's default user.
type User struct {
	Name         string
	Groups       []string
	Shell        string
	Sudo         string // a sudoers rule, such as "ALL=(ALL) NOPASSWD:ALL"
	SSHKeys      []string
	PasswordHash string // in crypt(3) form; without one, the password is locked
}

// A File is written once, at the first boot.
type File struct {
	Path    string // absolute, such as /etc/motd or C:\k\site.txt
	Content []byte
	Mode    fs.FileMode // permission bits; the default is 0644
	Owner   string      // "user:group"; the default is root. One that the image lacks needs Defer
	Append  bool
	Defer   bool // write it after users and packages exist
}

// A Command is a program and its arguments.
type Command []string

// Shell returns the command that runs script in a shell of its own, with args as $1, $2 and so on.
// An exit in it cannot skip the commands after it.
func Shell(script string, args ...string) Command {
	return append(Command{"sh", "-c", script, "sh"}, args...)
}

// GuestAgent is an agent to install and start, through which the platform learns the guest's addresses.
type GuestAgent string

// The agents.
const (
	QEMUAgent   GuestAgent = "qemu-guest-agent"
	VMwareTools GuestAgent = "open-vm-tools"
)

// cloudConfig returns the additions as a cloud-config to go with others. Its errors name fields, and never quote them.
func (a Additions) cloudConfig(windows bool, others ...*document) (*yamltree.Node, error) {
	b := additionsBuilder{windows: windows}
	boot, run, packages := b.commands("BootCommands", a.BootCommands), b.commands("Commands", a.Commands), b.words("Packages", a.Packages)

	start := Command{"systemctl", "enable", "--now", string(a.GuestAgent)}
	switch a.GuestAgent {
	case "":
	case VMwareTools:
		start = Shell("systemctl enable --now vmtoolsd || systemctl enable --now open-vm-tools")
		fallthrough
	case QEMUAgent:
		packages.Items = append(packages.Items, yamltree.String(string(a.GuestAgent)))
		run.Items = append([]*yamltree.Node{yamltree.Strings(start)}, run.Items...)
	default:
		b.fault("GuestAgent", "is neither QEMUAgent nor VMwareTools")
	}

	users, files := yamltree.NewList(), yamltree.NewList()
	if len(a.Users) > 0 && !windows && !slices.ContainsFunc(others, (*document).listsUsers) {
		users.Items = append(users.Items, yamltree.String("default"))
	}
	created := listedUsers(others)
	for i, u := range a.Users {
		created[u.Name] = true
		users.Items = append(users.Items, b.user(fmt.Sprintf("Users[%d]", i), u))
	}
	for i, f := range a.Files {
		field := fmt.Sprintf("Files[%d]", i)
		if ownedByNewUser(f.Owner, created) && !f.Defer {
			b.fault(field+".Owner", "is created after files are written, so cloud-init would stop before the bootstrap's files; set Defer")
		}
		files.Items = append(files.Items, b.file(field, f))
	}
	keys := b.sshKeys("SSHKeys", a.SSHKeys) // Windows finds them in the metadata
	return yamltree.NewMap().
		SetFilled("bootcmd", boot).
		SetFilled("write_files", files).
		SetFilled("users", users).
		SetIf(len(keys.Items) > 0 && !windows, "ssh_authorized_keys", keys).
		SetFilled("packages", packages).
		SetFilled("runcmd", run), errors.Join(b.faults...)
}

type additionsBuilder struct {
	windows bool
	faults  []error
}

func (b *additionsBuilder) fault(field, reason string) {
	b.faults = append(b.faults, fmt.Errorf("the additions' %s %s", field, reason))
}

func (b *additionsBuilder) text(field, s string) *yamltree.Node {
	if !utf8.ValidString(s) || strings.Contains(s, "\x00") {
		b.fault(field, "has a NUL or is not UTF-8, so it cannot reach the guest as it is")
	}
	return yamltree.String(s)
}

// line is for text that the guest puts on one line of a file, where a second line would be another entry.
func (b *additionsBuilder) line(field, s string) *yamltree.Node {
	if strings.ContainsAny(s, "\r\n") {
		b.fault(field, "has more than one line")
	}
	return b.text(field, s)
}

func (b *additionsBuilder) words(field string, words []string) *yamltree.Node {
	list := yamltree.NewList()
	for i, s := range words {
		field := fmt.Sprintf("%s[%d]", field, i)
		if s == "" {
			b.fault(field, "is empty")
		}
		list.Items = append(list.Items, b.line(field, s))
	}
	return list
}

// sshKeys allows for the newline that ends a key's file.
func (b *additionsBuilder) sshKeys(field string, keys []string) *yamltree.Node {
	trimmed := make([]string, len(keys))
	for i, key := range keys {
		trimmed[i] = strings.TrimRight(key, "\r\n")
	}
	return b.words(field, trimmed)
}

func (b *additionsBuilder) commands(field string, commands []Command) *yamltree.Node {
	list := yamltree.NewList()
	for i, c := range commands {
		field := fmt.Sprintf("%s[%d]", field, i)
		if len(c) == 0 || c[0] == "" {
			b.fault(field, "names no program")
		}
		if b.windows {
			line, err := batchLine(c)
			if err != nil {
				b.fault(field, err.Error())
			}
			list.Items = append(list.Items, b.text(field, line))
			continue
		}
		argv := yamltree.NewList() // cloud-init quotes each word of a list for the shell
		for _, arg := range c {
			argv.Items = append(argv.Items, b.text(field, arg))
		}
		list.Items = append(list.Items, argv)
	}
	return list
}

func (b *additionsBuilder) user(field string, u User) *yamltree.Node {
	if u.Name == "" {
		b.fault(field+".Name", "is empty")
	}
	return yamltree.NewMap().
		Set("name", b.line(field+".Name", u.Name)).
		SetFilled("groups", b.words(field+".Groups", u.Groups)).
		SetFilled("shell", b.line(field+".Shell", u.Shell)).
		SetFilled("sudo", b.line(field+".Sudo", u.Sudo)).
		SetFilled("ssh_authorized_keys", b.sshKeys(field+".SSHKeys", u.SSHKeys)).
		SetFilled("passwd", b.line(field+".PasswordHash", u.PasswordHash)).
		SetIf(u.PasswordHash != "", "lock_passwd", yamltree.Bool(false))
}

func (b *additionsBuilder) file(field string, f File) *yamltree.Node {
	if !strings.HasPrefix(f.Path, "/") && !windowsPath.MatchString(f.Path) {
		b.fault(field+".Path", "is not absolute")
	}
	if f.Mode&^fs.ModePerm != 0 {
		b.fault(field+".Mode", "has more than permission bits")
	}
	content, binary := string(f.Content), !utf8.Valid(f.Content)
	if binary {
		content = base64.StdEncoding.EncodeToString(f.Content)
	}
	return yamltree.NewMap().
		Set("path", b.text(field+".Path", f.Path)).
		Set("permissions", yamltree.String(fmt.Sprintf("%04o", uint32(cmp.Or(f.Mode, 0o644))))).
		SetFilled("owner", b.line(field+".Owner", f.Owner)).
		SetIf(f.Append, "append", yamltree.Bool(true)).
		SetIf(f.Defer, "defer", yamltree.Bool(true)).
		SetIf(binary, "encoding", yamltree.String("b64")).
		Set("content", yamltree.String(content))
}
