package providerid

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// A UUID identifies a machine's firmware. The zero UUID is "unknown".
type UUID [16]byte

// ParseUUID reads the 8-4-4-4-12 form, in any case and with any space around it.
func ParseUUID(s string) (UUID, error) {
	var u UUID
	t := strings.TrimSpace(s)
	if len(t) == 36 && t[8] == '-' && t[13] == '-' && t[18] == '-' && t[23] == '-' {
		if _, err := hex.Decode(u[:], []byte(t[:8]+t[9:13]+t[14:18]+t[19:23]+t[24:])); err == nil {
			return u, nil
		}
	}
	return UUID{}, fmt.Errorf("%.64q is not a UUID of 8-4-4-4-12 hex digits", s)
}

// String returns the 8-4-4-4-12 form in lower case.
func (u UUID) String() string {
	h := hex.EncodeToString(u[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

// IsZero reports whether u is the zero UUID.
func (u UUID) IsZero() bool { return u == UUID{} }

// Swapped returns u in the other SMBIOS byte order, with each of the first three groups reversed.
// A guest and its hypervisor often disagree on the order. The swap is its own inverse.
func (u UUID) Swapped() UUID {
	slices.Reverse(u[:4])
	slices.Reverse(u[4:6])
	slices.Reverse(u[6:8])
	return u
}

// Matches reports whether u and v are one machine's, in either byte order. The zero UUID matches none.
func (u UUID) Matches(v UUID) bool { return !u.IsZero() && (u == v || u.Swapped() == v) }

// MarshalText implements [encoding.TextMarshaler].
func (u UUID) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (u *UUID) UnmarshalText(text []byte) (err error) {
	*u, err = ParseUUID(string(text))
	return err
}
