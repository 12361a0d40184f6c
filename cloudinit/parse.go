package cloudinit

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/providerkit/providerkit/internal/limit"
	"github.com/providerkit/providerkit/internal/textfile"
	"github.com/providerkit/providerkit/internal/yamltree"
	"github.com/providerkit/providerkit/netconfig"
)

// ParseNetwork reads a network-config file of either version, with or without a "network:" wrapper, and
// validates it. Its error joins a [*ParseError] for each fault. A key that a [netconfig.Config] cannot
// hold is a fault that names the key and matches [errors.ErrUnsupported].
func ParseNetwork(data []byte) (netconfig.Config, error) {
	root, err := networkRoot(data)
	if err != nil {
		return netconfig.Config{}, err
	}
	return readNetwork(root)
}

// networkRoot returns the file's top-level value, which is not null.
func networkRoot(data []byte) (*yamltree.Node, error) {
	if len(data) > limit.ConfigBytes {
		return nil, networkTooLarge()
	}
	root, err := yamltree.Parse(textfile.Clean(data))
	if err != nil {
		return nil, &ParseError{Line: err.Line, Err: err.Err}
	}
	if root == nil {
		return nil, &ParseError{Line: 1, Err: errors.New("the network-config is empty")}
	}
	return root, nil
}

func readNetwork(root *yamltree.Node) (netconfig.Config, error) {
	r := reader{lines: map[string]int{}}
	top := r.object(root)
	if inner := top.get("network"); inner != nil {
		top.done()
		top = r.object(inner)
	}
	switch version := top.get("version"); {
	case len(r.faults) > 0:
	case disabled(top.node):
		r.fault(top.node, unsupported(`"config: disabled" turns networking off, and describes no network`))
	case version == nil:
		r.failf(top.node, `"version" is missing; want 1 or 2`)
	case version.Text == "1":
		r.v1(top)
	case version.Text == "2":
		r.v2(top)
	default:
		r.failf(version, "there is no network-config version %q; want 1 or 2", version.Text)
	}
	if len(r.faults) == 0 {
		r.validate(top.node)
	}
	if len(r.faults) == 0 {
		return r.Canonical(), nil
	}
	slices.SortStableFunc(r.faults, func(a, b *ParseError) int { return cmp.Compare(a.Line, b.Line) })
	faults := make([]error, len(r.faults))
	for i, f := range r.faults {
		faults[i] = f
	}
	return netconfig.Config{}, errors.Join(faults...)
}

func disabled(network *yamltree.Node) bool {
	config := network.Get("config")
	return config != nil && config.Text == "disabled"
}

// A reader builds a Config and collects faults. Its methods take nil for an absent value, and return zero for it.
type reader struct {
	netconfig.Config
	lines  map[string]int // where each field path was read
	faults []*ParseError
}

func (r *reader) fault(at *yamltree.Node, err error) {
	r.faults = append(r.faults, &ParseError{Line: at.Line, Err: err})
}

func (r *reader) failf(at *yamltree.Node, format string, args ...any) {
	r.fault(at, fmt.Errorf(format, args...))
}

// begin adds an interface. The pointer is good until the next one.
func (r *reader) begin(at *yamltree.Node) *netconfig.Interface {
	r.lines[fmt.Sprintf("Interfaces[%d]", len(r.Interfaces))] = at.Line
	r.Interfaces = append(r.Interfaces, netconfig.Interface{})
	return &r.Interfaces[len(r.Interfaces)-1]
}

// note records where a field of the latest interface was read, and returns at.
func (r *reader) note(field string, at *yamltree.Node) *yamltree.Node {
	if at != nil {
		r.lines[fmt.Sprintf("Interfaces[%d].%s", len(r.Interfaces)-1, field)] = at.Line
	}
	return at
}

func (r *reader) addAddress(i int, p netip.Prefix, at *yamltree.Node) {
	nic := &r.Interfaces[i]
	r.lines[fmt.Sprintf("Interfaces[%d].Addresses[%d]", i, len(nic.Addresses))] = at.Line
	nic.Addresses = append(nic.Addresses, p)
}

func (r *reader) addRoute(i int, route netconfig.Route, at *yamltree.Node) {
	nic := &r.Interfaces[i]
	r.lines[fmt.Sprintf("Interfaces[%d].Routes[%d]", i, len(nic.Routes))] = at.Line
	nic.Routes = append(nic.Routes, route)
}

func (r *reader) validate(top *yamltree.Node) {
	if len(r.Interfaces) == 0 {
		r.failf(top, "the network-config has no interfaces")
	}
	for _, err := range leaves(r.Validate()) {
		line := top.Line
		if field, ok := errors.AsType[*netconfig.FieldError](err); ok {
			for path := field.Path; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
				if l, ok := r.lines[path]; ok {
					line = l
					break
				}
			}
		}
		r.faults = append(r.faults, &ParseError{Line: line, Err: err})
	}
}

// An object is a map being read. It remembers which keys were asked for, so that none is dropped unseen.
type object struct {
	r     *reader
	node  *yamltree.Node
	asked []string
}

func (r *reader) object(n *yamltree.Node) *object {
	return &object{r: r, node: r.mapping(n)}
}

func (r *reader) mapping(n *yamltree.Node) *yamltree.Node {
	switch {
	case n == nil:
		return yamltree.NewMap()
	case n.Kind != yamltree.Map && !n.Null():
		r.failf(n, `want "key: value" lines here`)
	}
	return n
}

// fields returns a map's entries, and refuses a repeated key, whose first value cloud-init would lose.
func (r *reader) fields(n *yamltree.Node) []yamltree.Field {
	fields := r.mapping(n).Fields
	seen := make(map[string]bool, len(fields))
	for _, f := range fields {
		if seen[f.Key.Text] {
			r.failf(f.Key, "the key %q is repeated, and cloud-init would keep only the last", f.Key.Text)
		}
		seen[f.Key.Text] = true
	}
	return fields
}

// get returns the value of the one key that is present, or nil. The keys are spellings of one setting.
func (o *object) get(keys ...string) *yamltree.Node {
	o.asked = append(o.asked, keys...)
	var found *yamltree.Node
	for _, key := range keys {
		switch n := o.node.Get(key); {
		case n.Null():
		case found == nil:
			found = n
		case !yamltree.Equal(found, n):
			o.r.failf(n, "%q contradicts another spelling of the same key", key)
		}
	}
	return found
}

func (o *object) need(keys ...string) *yamltree.Node {
	n := o.get(keys...)
	if n == nil && (o.node.Kind == yamltree.Map || o.node.Null()) {
		o.r.failf(o.node, "%q is missing", keys[0])
	}
	return n
}

func (o *object) done() { o.refuseOthers(o.r.fields(o.node)) }

func (o *object) refuseOthers(fields []yamltree.Field) {
	for _, f := range fields {
		if !slices.Contains(o.asked, f.Key.Text) {
			o.r.fault(f.Key, unsupported("unsupported key %q", f.Key.Text))
		}
	}
}

func (r *reader) list(n *yamltree.Node) []*yamltree.Node {
	if n == nil {
		return nil
	}
	if n.Kind != yamltree.List {
		r.failf(n, "want a list here")
	}
	return n.Items
}

// words reads a list, or one scalar of words.
func (r *reader) words(n *yamltree.Node) []*yamltree.Node {
	if n == nil || n.Kind != yamltree.Scalar {
		return r.list(n)
	}
	var words []*yamltree.Node
	for word := range strings.FieldsSeq(strings.ReplaceAll(n.Text, ",", " ")) {
		words = append(words, &yamltree.Node{Text: word, Line: n.Line})
	}
	return words
}

func (r *reader) text(n *yamltree.Node) string {
	if n == nil {
		return ""
	}
	if n.Kind != yamltree.Scalar {
		r.failf(n, "want one value here, not a list or a map")
	}
	return strings.TrimSpace(n.Text)
}

func (r *reader) texts(n *yamltree.Node) []string {
	var texts []string
	for _, word := range r.words(n) {
		texts = append(texts, r.text(word))
	}
	return texts
}

// scalar reads n with parse, which reports whether the text is what is wanted.
func scalar[T any](r *reader, n *yamltree.Node, want string, parse func(string) (T, bool)) T {
	var zero T
	text := r.text(n)
	if n == nil || n.Kind != yamltree.Scalar {
		return zero
	}
	value, ok := parse(text)
	if !ok {
		r.failf(n, "%.60q is not %s", text, want)
		return zero
	}
	return value
}

func (r *reader) number(n *yamltree.Node) uint32 {
	return scalar(r, n, "a whole number without leading zeros", func(s string) (uint32, bool) {
		v, err := strconv.ParseUint(s, 10, 32)
		return uint32(v), err == nil && (s == "0" || s[0] != '0') // YAML 1.1 would read octal
	})
}

func (r *reader) boolean(n *yamltree.Node) bool {
	return scalar(r, n, "true or false", func(s string) (bool, bool) {
		if s == "0" || s == "1" {
			return s == "1", true
		}
		return yamltree.Word(s).Boolean()
	})
}

func (r *reader) maybe(n *yamltree.Node) *bool {
	if n == nil {
		return nil
	}
	return new(r.boolean(n))
}

func (r *reader) addr(n *yamltree.Node) netip.Addr {
	return scalar(r, n, "an IP address", func(s string) (netip.Addr, bool) {
		ip, err := netip.ParseAddr(s)
		return ip, err == nil
	})
}

// gateway reads an address, of which zero means none.
func (r *reader) gateway(n *yamltree.Node) netip.Addr {
	if ip := r.addr(n); !ip.IsUnspecified() {
		return ip
	}
	return netip.Addr{}
}

func (r *reader) dns(servers, search *yamltree.Node) netconfig.DNS {
	dns := netconfig.DNS{Search: r.texts(search)}
	for _, n := range r.words(servers) {
		dns.Servers = append(dns.Servers, r.addr(n))
	}
	return dns
}

// prefix reads an address whose length or netmask follows a slash, or is in mask, or both.
func (r *reader) prefix(n, mask *yamltree.Node) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	host, length, slashed := strings.Cut(r.text(n), "/")
	ip := r.addr(&yamltree.Node{Text: host, Line: n.Line})
	if !ip.IsValid() {
		return netip.Prefix{}
	}
	bits := func(n *yamltree.Node) int {
		return scalar(r, n, "a prefix length or netmask for "+ip.String(), func(s string) (int, bool) { return maskBits(s, ip) })
	}
	switch {
	case ip.Zone() != "":
		r.failf(n, "%q has a zone, which the interface already gives", host)
	case slashed:
		p := netip.PrefixFrom(ip, bits(&yamltree.Node{Text: length, Line: n.Line}))
		if mask != nil && bits(mask) != p.Bits() {
			r.failf(mask, "the netmask contradicts %s", p)
		}
		return p
	case mask != nil:
		return netip.PrefixFrom(ip, bits(mask))
	default:
		r.failf(n, "%s has no prefix length or netmask, and cloud-init would guess one", ip)
	}
	return netip.Prefix{}
}

func maskBits(s string, ip netip.Addr) (int, bool) {
	if n, err := strconv.ParseUint(s, 10, 8); err == nil {
		return int(n), int(n) <= ip.BitLen()
	}
	mask, err := netip.ParseAddr(s)
	ones, size := net.IPMask(mask.AsSlice()).Size()
	return ones, err == nil && size == ip.BitLen()
}

// route reads a destination, which may be the word "default", and its gateway.
func (r *reader) route(to, mask, via *yamltree.Node) netconfig.Route {
	if to == nil || to.Text != "default" {
		return netconfig.Route{To: r.prefix(to, mask), Via: r.gateway(via)}
	}
	if via == nil {
		r.failf(to, `"default" needs a gateway to tell its family; write 0.0.0.0/0 or ::/0`)
	}
	route := netconfig.DefaultRoute(r.addr(via))
	if route.Via.IsUnspecified() {
		route.Via = netip.Addr{}
	}
	return route
}
