package ccmapp

import (
	"github.com/spf13/pflag"

	"github.com/providerkit/providerkit/instances/ccm"
)

// BorrowFlags lets a tool be run with a controller's command line. It adds to fs the flags that
// fill opts, and every other flag of [NewCommand] that fs lacks, hidden: some for [DroppedJobs] to read.
// It leaves out --master, since to ignore that would be to look at another cluster.
func BorrowFlags(fs *pflag.FlagSet, opts *ccm.Options) error {
	addFlags(fs, opts)
	cmd, err := NewCommand(nil, nil)
	if err != nil {
		return err
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if fs.Lookup(f.Name) != nil || f.Name == "help" || f.Name == "master" {
			return
		}
		shorthand := f.Shorthand
		if fs.ShorthandLookup(shorthand) != nil {
			shorthand = ""
		}
		if f.Name == "controllers" || f.Name == "configure-cloud-routes" {
			f.Hidden = true
			fs.AddFlag(f)
			return
		}
		fs.StringP(f.Name, shorthand, f.DefValue, f.Usage)
		ignored := fs.Lookup(f.Name)
		ignored.NoOptDefVal, ignored.Hidden = f.NoOptDefVal, true
	})
	return nil
}
