package release1

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/providerkit/providerkit/ipam"
)

const format = "ipam.providerkit/v1"

// The keys of the ConfigMap's data. In held and freed, each line is
//
//	NAME UID ADDRESS[@UNIX-MILLISECONDS]...
//
// with "-" for no UID. A name or UID that is not one plain word is a quoted Go string.
const (
	keyFormat = "format"
	keySpec   = "spec"
	keyHeld   = "held"
	keyFreed  = "freed"
	keyLast   = "last"
)

// decodeRecords reads all but the spec. It skips nothing: a line that it could not write back is an error.
func decodeRecords(data map[string]string) (state ipam.State, err error) {
	if got := strings.TrimSpace(clean(data[keyFormat])); got != format {
		return state, fmt.Errorf("%w: key %q is %q, and this program reads only %q", ipam.ErrInvalid, keyFormat, got, format)
	}
	if state.Held, err = decodeEntries(keyHeld, data[keyHeld]); err != nil {
		return state, err
	}
	if state.Freed, err = decodeEntries(keyFreed, data[keyFreed]); err != nil {
		return state, err
	}
	for word := range strings.FieldsSeq(clean(data[keyLast])) {
		a, err := netip.ParseAddr(word)
		if err != nil {
			return state, fmt.Errorf("%w: key %q: %w", ipam.ErrInvalid, keyLast, err)
		}
		state.Last = append(state.Last, a.Unmap().WithZone(""))
	}
	return state, nil
}

func decodeEntries(key, text string) ([]ipam.Entry, error) {
	lines := strings.Split(clean(text), "\n")
	entries := make([]ipam.Entry, 0, len(lines))
	owners := make(map[netip.Addr]string, len(lines))
	for i, line := range lines {
		more, err := decodeLine(line)
		for _, e := range more {
			if other, twice := owners[e.Addr]; twice {
				err = fmt.Errorf("%s is recorded for both %q and %q", e.Addr, other, e.Owner.Name)
			}
			owners[e.Addr] = e.Owner.Name
		}
		if err != nil {
			return nil, fmt.Errorf("%w: key %q, line %d: %w", ipam.ErrInvalid, key, i+1, err)
		}
		entries = append(entries, more...)
	}
	return entries, nil
}

func decodeLine(line string) (entries []ipam.Entry, err error) {
	if strings.TrimSpace(line) == "" {
		return nil, nil
	}
	name, line, nameErr := cutWord(line)
	uid, line, uidErr := cutWord(line)
	for word := range strings.FieldsSeq(line) {
		addr, millis, timed := strings.Cut(word, "@")
		a, err := netip.ParseAddr(addr)
		if err != nil {
			return nil, err
		}
		e := ipam.Entry{Addr: a.Unmap().WithZone(""), Owner: ipam.Owner{Name: name, UID: uid}}
		if timed {
			n, err := strconv.ParseInt(millis, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("%q is not a time in Unix milliseconds", millis)
			}
			e.Since = time.UnixMilli(n).UTC()
		}
		entries = append(entries, e)
	}
	if nameErr != nil || uidErr != nil || len(entries) == 0 {
		return nil, errors.New(`it is not "NAME UID ADDRESS...", with "-" for no UID`)
	}
	return entries, nil
}

// looksLikeAddress guards against a line with no UID, whose first address would pass for one
// and be given out again.
func looksLikeAddress(word string) bool {
	if !strings.ContainsAny(word, ".:") {
		return false
	}
	addr, _, _ := strings.Cut(word, "@")
	_, err := netip.ParseAddr(addr)
	return err == nil
}

func cutWord(s string) (word, rest string, err error) {
	s = strings.TrimSpace(s)
	if strings.HasPrefix(s, `"`) {
		quoted, err := strconv.QuotedPrefix(s)
		if err != nil {
			return "", "", err
		}
		word, err = strconv.Unquote(quoted)
		return word, s[len(quoted):], err
	}
	if word = s; strings.ContainsFunc(s, unicode.IsSpace) {
		word = s[:strings.IndexFunc(s, unicode.IsSpace)]
	}
	switch rest = s[len(word):]; {
	case word == "-":
		return "", rest, nil
	case looksLikeAddress(word):
		return "", "", errors.New("an address is out of place")
	}
	return word, rest, nil
}

func quote(word string) string {
	special := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }
	switch {
	case word == "":
		return "-"
	case word == "-" || strings.ContainsFunc(word, special) || looksLikeAddress(word):
		return strconv.Quote(word)
	}
	return word
}

func encodeRecords(data map[string]string, state ipam.State) {
	var last []string
	for _, a := range slices.SortedFunc(slices.Values(state.Last), netip.Addr.Compare) {
		last = append(last, a.String())
	}
	data[keyHeld], data[keyFreed], data[keyLast] = encodeEntries(state.Held), encodeEntries(state.Freed), strings.Join(last, " ")
}

// encodeEntries sorts entries, and writes a line for each owner.
func encodeEntries(entries []ipam.Entry) string {
	slices.SortFunc(entries, func(a, b ipam.Entry) int {
		return cmp.Or(strings.Compare(a.Owner.Name, b.Owner.Name), strings.Compare(a.Owner.UID, b.Owner.UID), a.Addr.Compare(b.Addr))
	})
	var out []byte
	for i, e := range entries {
		if i == 0 || entries[i-1].Owner != e.Owner {
			out = fmt.Appendf(out, "%s %s", quote(e.Owner.Name), quote(e.Owner.UID))
		}
		out = e.Addr.AppendTo(append(out, ' '))
		if !e.Since.IsZero() {
			out = strconv.AppendInt(append(out, '@'), e.Since.UnixMilli(), 10)
		}
		if i == len(entries)-1 || entries[i+1].Owner != e.Owner {
			out = append(out, '\n')
		}
	}
	return string(out)
}

func apply(state ipam.State, change ipam.Change) ipam.State {
	changed := map[netip.Addr]bool{}
	for _, e := range slices.Concat(change.Held, change.Freed) {
		changed[e.Addr] = true
	}
	for _, a := range change.Forgotten {
		changed[a] = true
	}
	isChanged := func(e ipam.Entry) bool { return changed[e.Addr] }
	state.Held = append(slices.DeleteFunc(state.Held, isChanged), change.Held...)
	state.Freed = append(slices.DeleteFunc(state.Freed, isChanged), change.Freed...)
	for _, a := range change.Last {
		state.Last = append(slices.DeleteFunc(state.Last, func(old netip.Addr) bool { return old.Is4() == a.Is4() }), a)
	}
	return state
}
