package ipam

import (
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"

	"go4.org/netipx"
)

// A number is an address as a 128-bit integer, with IPv4 in its mapped place.
type number struct{ hi, lo uint64 }

func numberOf(a netip.Addr) number {
	b := a.As16()
	return number{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (n number) addr() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], n.hi)
	binary.BigEndian.PutUint64(b[8:], n.lo)
	return netip.AddrFrom16(b).Unmap()
}

// split returns the word that n lies in, and its place there.
func (n number) split() (word number, bit uint64) {
	return number{n.hi >> 6, n.lo>>6 | n.hi<<58}, n.lo & 63
}

// join undoes split.
func (n number) join(bit int) number {
	return number{n.hi<<6 | n.lo>>58, n.lo<<6 | uint64(bit)}
}

func (n number) next() number {
	lo, carry := bits.Add64(n.lo, 1, 0)
	return number{n.hi + carry, lo}
}

// size counts the addresses of r, up to math.MaxInt64.
func size(r netipx.IPRange) int64 {
	from, to := numberOf(r.From()), numberOf(r.To())
	lo, borrow := bits.Sub64(to.lo, from.lo, 0)
	if to.hi-from.hi-borrow > 0 || lo >= math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(lo) + 1
}

func cappedSum(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

// A bitmap is a sparse set of numbers that finds the next gap in a few steps, however long the
// run before it. Its memory follows the members, so the size of a subnet costs nothing.
type bitmap struct {
	words map[number]uint64
	full  *bitmap // the words that have no gap
}

func (b *bitmap) add(n number) {
	if b.words == nil {
		b.words, b.full = map[number]uint64{}, &bitmap{}
	}
	word, bit := n.split()
	w := b.words[word] | 1<<bit
	if b.words[word] = w; w == math.MaxUint64 {
		b.full.add(word)
	}
}

func (b *bitmap) remove(n number) {
	word, bit := n.split()
	w := b.words[word]
	if w == math.MaxUint64 {
		b.full.remove(word)
	}
	if w &^= 1 << bit; w == 0 {
		delete(b.words, word)
	} else {
		b.words[word] = w
	}
}

// gap returns the first number from n on that is not in the set.
func (b *bitmap) gap(n number) number {
	word, bit := n.split()
	if free := ^b.words[word] >> bit << bit; free != 0 {
		return word.join(bits.TrailingZeros64(free))
	}
	word = b.full.gap(word.next())
	return word.join(bits.TrailingZeros64(^b.words[word]))
}
