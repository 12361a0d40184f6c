// Package cloudinit makes a machine's boot data, in forms that old and new cloud-init read as intended.
//
// Put what the machine needs into a [Data]: Cluster API's bootstrap payload, a hostname, a network, and
// any [Additions] or users' snippets. Then ask for it in the form that the platform takes:
//
//	data := cloudinit.Data{
//		Bootstrap: secret.Data["value"],
//		Format:    cloudinit.Format(secret.Data["format"]),
//		Hostname:  machine.Name,
//		Network:   netconfig.Static(address, gateway),
//	}
//	extraConfig, err := data.GuestInfo(macs...) // or KubeVirt, Nutanix, PowerVS, NoCloud
//
// A guest that gets bad boot data says nothing: it boots without a network, or never joins. So whatever
// cannot be delivered faithfully is an error here, before the VM is powered on. Such an error lasts until
// the input changes. It is a [*ParseError], a [*ConflictError], a [*SizeError] or a
// [*netconfig.FieldError], or matches [errors.ErrUnsupported], wherever one of those fits, and it never
// quotes a value from the user-data.
//
// The payload keeps its meaning, jinja included, and Ignition, Talos and PowerShell payloads pass
// through untouched.
// Text in Additions stays text, in YAML, in MIME and in the shell. The same Data gives the same bytes.
//
// [RenderNetwork] and [ParseNetwork] write and read network-config on its own, and [Lint] looks for the
// usual traps in boot data made by anyone.
package cloudinit
