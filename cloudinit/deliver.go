package cloudinit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/providerkit/providerkit/internal/yamltree"
)

// Each limit is on the bytes that the platform is sent. Where "K" is ambiguous, it is the smaller reading.
const (
	secretLimit    = 1 << 20
	guestInfoLimit = 64 << 10
	nutanixLimit   = 32_000
	powerVSLimit   = 63_000
)

// KubeVirt returns the data of the Secret for a cloud-init volume: the key "userdata" and, only if there is
// a Network, "networkdata". Set the volume's networkDataSecretRef only if that key is there.
// Ignition needs a cloudInitConfigDrive volume, and the rest a cloudInitNoCloud one.
func (d Data) KubeVirt() (map[string][]byte, error) {
	user, network, err := d.volume(target{single: d.Single, check: refuseMetadataHostname})
	if err != nil {
		return nil, err
	}
	if len(user)+len(network) > secretLimit && !d.IsIgnition() {
		user = compress(user)
	}
	if size := len(user) + len(network); size > secretLimit {
		return nil, &SizeError{What: "the cloud-init Secret", Size: size, Limit: secretLimit}
	}
	secret := map[string][]byte{"userdata": user}
	if network != nil {
		secret["networkdata"] = network
	}
	return secret, nil
}

// volume returns the files of a cloud-init volume, which must have user-data and may have a network-config.
func (d Data) volume(t target) (user, network []byte, err error) {
	if user, err = d.userData(t); err != nil {
		return nil, nil, err
	}
	if user == nil {
		user = []byte(emptyConfig)
	}
	network, err = d.NetworkData()
	return user, network, err
}

const emptyConfig = configHeader + "{}\n"

var errMetadataHostname = unsupported("KubeVirt's NoCloud metadata has no ds.meta_data.hostname, so the guest would get CI_MISSING_JINJA_VAR; use ds.meta_data.local_hostname")

func refuseMetadataHostname(doc *document) error {
	for _, p := range doc.pieces {
		if p.Depth == 0 && p.Variable() == "ds.meta_data.hostname" {
			return doc.fault(p.Line, errMetadataHostname)
		}
	}
	return nil
}

// GuestInfo returns the keys and values to put into a vSphere VM's extraConfig before it is powered on.
//
// macs are the VM's, in device order. They tie Network to the VM's NICs, as [netconfig.Config.WithMACs]
// says. With none, Network is used as it is, so a call without them checks d before there is a VM.
func (d Data) GuestInfo(macs ...string) (map[string]string, error) {
	user, err := d.userData(target{single: d.Single, ownMetadata: true})
	if err != nil {
		return nil, err
	}
	metadata := d.metadata()
	if d.hasNetwork() {
		config := d.Network
		if len(macs) > 0 {
			if config, err = config.WithMACs(macs...); err != nil {
				return nil, err
			}
		}
		network, err := networkTree(config, d.NetworkVersion)
		if err != nil {
			return nil, err
		}
		metadata.Set("network", network)
	}

	info := map[string]string{}
	put := func(key string, data []byte) error {
		encoding := "base64"
		if base64.StdEncoding.EncodedLen(len(data)) > guestInfoLimit {
			encoding, data = "gzip+base64", compress(data)
		}
		value, err := encode(key, data, guestInfoLimit)
		info[key], info[key+".encoding"] = value, encoding
		return err
	}
	switch {
	case d.IsIgnition():
		err = put("guestinfo.ignition.config.data", user)
	case user != nil:
		err = put("guestinfo.userdata", user)
	}
	if err = errors.Join(err, put("guestinfo.metadata", yamltree.Document("", metadata))); err != nil {
		return nil, err
	}
	return info, nil
}

// Nutanix returns the base64 user-data and metadata of a VM's cloud-init guest customization.
//
// AOS wants "#cloud-config" as the first line, so the result is always a single document, with jinja
// resolved from Vars. There is no place for a Network.
func (d Data) Nutanix() (userData, metadata string, err error) {
	if d.hasNetwork() {
		return "", "", noNetworkOn("Nutanix")
	}
	if d.uuid() == "" {
		return "", "", errNoInstanceID
	}
	user, err := d.userData(target{single: true, noJinja: true, ownMetadata: true})
	if err != nil {
		return "", "", err
	}
	if user == nil {
		user = []byte(emptyConfig)
	}
	if userData, err = encode("Nutanix user-data", user, nutanixLimit); err != nil {
		return "", "", err
	}
	meta, err := json.Marshal(struct {
		Hostname string `json:"hostname,omitempty"`
		UUID     string `json:"uuid"`
	}{d.Hostname, d.uuid()})
	return userData, base64.StdEncoding.EncodeToString(meta), err
}

// PowerVS returns the base64 user-data of a new instance. It is always a single, uncompressed document,
// which every kind of PowerVS image takes. There is no place for a Network.
func (d Data) PowerVS() (string, error) {
	if d.hasNetwork() {
		return "", noNetworkOn("PowerVS")
	}
	user, err := d.userData(target{single: true})
	if err != nil {
		return "", err
	}
	return encode("PowerVS user-data", user, powerVSLimit)
}

// NoCloud returns the files, by name, of a volume labelled "cidata".
func (d Data) NoCloud() (map[string][]byte, error) {
	if d.IsIgnition() {
		return nil, unsupported("the payload is Ignition, which does not read a NoCloud volume")
	}
	if d.instanceID() == "" {
		return nil, errNoInstanceID
	}
	user, network, err := d.volume(target{single: d.Single, ownMetadata: true})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"user-data": user, "meta-data": yamltree.Document("", d.metadata())}
	if network != nil {
		files["network-config"] = network
	}
	return files, nil
}

var errNoInstanceID = errors.New("the metadata needs an instance ID; set InstanceID or Hostname")

func noNetworkOn(platform string) error {
	return unsupported("%s takes no network-config; leave Network empty, and give the address to the platform", platform)
}

func (d Data) instanceID() string { return cmp.Or(d.InstanceID, d.Hostname) }

var uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// uuid returns the instance ID if that is a UUID or empty, or else a UUID made from it.
func (d Data) uuid() string {
	id := d.instanceID()
	if id == "" || uuidPattern.MatchString(id) {
		return id
	}
	b := sha256.Sum256([]byte(id))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80 // version 8
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

// metadata has the hostname twice: cloud-init reads one key, and Cluster API's templates the other.
func (d Data) metadata() *yamltree.Node {
	return yamltree.NewMap().
		SetFilled("instance-id", yamltree.String(d.instanceID())).
		SetFilled("local-hostname", yamltree.String(d.Hostname)).
		SetFilled("hostname", yamltree.String(d.Hostname))
}

func encode(what string, data []byte, limit int) (string, error) {
	if size := base64.StdEncoding.EncodedLen(len(data)); size > limit {
		return "", &SizeError{What: what, Size: size, Limit: limit}
	}
	return base64.StdEncoding.EncodeToString(data), nil
}

// compress is used only when data would not fit otherwise, so that what is stored stays readable.
func compress(data []byte) []byte {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = z.Write(data) // a Buffer does not fail
	_ = z.Close()
	return out.Bytes()
}
