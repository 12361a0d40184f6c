// Bootdata renders and checks cloud-init boot data.
//
//	bootdata network [--to v1|v2] FILE
//	bootdata userdata [--single] BOOTSTRAP EXTRA...
//	bootdata lint [--wicked] [KEY=]FILE...
//
// It exits with 1 if the input is refused or lint finds anything, and with 2 if the command line is wrong.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/providerkit/providerkit/cloudinit"
)

const usage = `usage:
  bootdata network [--to v1|v2] FILE
      print a network-config of either version in the version given or, by default, in the
      one that delivers it
  bootdata userdata [--single] BOOTSTRAP EXTRA...
      print the bootstrap payload composed with each EXTRA, whose lists follow its own in
      the order given: as multipart MIME or, with --single, as one cloud-config
  bootdata lint [--wicked] [KEY=]FILE...
      check one machine's boot data: a Secret's manifest, or its user-data and network-config;
      --wicked says that the guest uses wicked, as SLES 15 does
A FILE of "-" is standard input.
`

// usageError is a fault in the command line.
type usageError struct{ error }

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out, err := command{stdin}.dispatch(args)
	if errors.Is(err, flag.ErrHelp) {
		out, err = []byte(usage), nil
	}
	if _, writeErr := stdout.Write(out); err == nil {
		err = writeErr
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "bootdata:", err)
	if errors.As(err, &usageError{}) {
		fmt.Fprint(stderr, usage)
		return 2
	}
	return 1
}

type command struct{ stdin io.Reader }

func (c command) dispatch(args []string) ([]byte, error) {
	if len(args) == 0 {
		return nil, usageError{errors.New("no command given")}
	}
	switch args[0] {
	case "network":
		return c.network(args[1:])
	case "userdata":
		return c.userData(args[1:])
	case "lint":
		return c.lint(args[1:])
	case "help", "-h", "-help", "--help":
		return nil, flag.ErrHelp
	}
	return nil, usageError{fmt.Errorf("unknown command %q", args[0])}
}

func (c command) network(args []string) ([]byte, error) {
	flags := flag.NewFlagSet("network", flag.ContinueOnError)
	to := flags.String("to", "", "")
	files, err := parse(flags, args)
	if err != nil {
		return nil, err
	}
	version, ok := map[string]cloudinit.NetworkVersion{"": 0, "v1": cloudinit.V1, "v2": cloudinit.V2}[*to]
	if !ok {
		return nil, usageError{fmt.Errorf("--to is %q; want v1 or v2", *to)}
	}
	if len(files) != 1 {
		return nil, usageError{errors.New("network takes one file")}
	}
	text, err := c.read(files[0])
	if err != nil {
		return nil, err
	}
	config, err := cloudinit.ParseNetwork(text)
	if err == nil {
		text, err = cloudinit.RenderNetwork(config, version)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0], err)
	}
	return text, nil
}

func (c command) userData(args []string) ([]byte, error) {
	var data cloudinit.Data
	flags := flag.NewFlagSet("userdata", flag.ContinueOnError)
	flags.BoolVar(&data.Single, "single", false, "")
	files, err := parse(flags, args)
	if err != nil {
		return nil, err
	}
	if data.Bootstrap, err = c.read(files[0]); err != nil {
		return nil, err
	}
	if len(data.Bootstrap) == 0 {
		return nil, fmt.Errorf("%s: the bootstrap payload is empty", files[0])
	}
	for _, name := range files[1:] {
		text, err := c.read(name)
		if err != nil {
			return nil, err
		}
		data.Snippets = append(data.Snippets, cloudinit.Snippet{Name: name, Data: text})
	}
	return data.UserData()
}

// parse returns the files among args, of which there is at least one. Flags may follow them.
func parse(flags *flag.FlagSet, args []string) ([]string, error) {
	flags.SetOutput(io.Discard)
	var files []string
	for {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, err
		} else if err != nil {
			return nil, usageError{err}
		}
		if flags.NArg() == 0 {
			break
		}
		files, args = append(files, flags.Arg(0)), flags.Args()[1:]
	}
	if len(files) == 0 {
		return nil, usageError{errors.New("no file given")}
	}
	return files, nil
}

// maxRead is just past the library's largest limit, so that the library refuses an endless file by name.
const maxRead = 16<<20 + 1

func (c command) read(name string) ([]byte, error) {
	r := c.stdin
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		r = f
	}
	return io.ReadAll(io.LimitReader(r, maxRead))
}
