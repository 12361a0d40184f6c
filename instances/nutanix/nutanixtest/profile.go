package nutanixtest

import "fmt"

// A Profile is a kind of Prism Central.
type Profile string

// The generations, oldest first. Each serves v3 too, but for V4Only.
const (
	V3Only        Profile = "v3-only"           // pc.2024.1, with no v4
	PC2024        Profile = "pc2024.3"          // v4.0, which it does not announce
	PC73OverAOS70 Profile = "pc7.3-over-aos7.0" // v4.1, with NICs in the shape of v4.0 only
	PC73          Profile = "pc7.3"             // v4.1, with NICs in both shapes
	PC75          Profile = "pc7.5"             // v4.2: custom attributes
	PC76          Profile = "pc7.6"             // v4.3: the biosUuid filter
	V4Only        Profile = "v4-only"           // a later release: no v3, and NICs in the newer shape only
)

// The two ways in which PC73 can answer VM_NOT_FOUND for the system UUID of a running VM.
// They shape the VMs that [Server.AddVM] makes.
const (
	HiddenFromV4  Profile = "hidden-from-v4"  // v3 knows the VM and v4 does not
	OtherBIOSUUID Profile = "other-bios-uuid" // the VM's BIOS UUID is not its extId
)

// Profiles returns every Profile.
func Profiles() []Profile {
	return []Profile{V3Only, PC2024, PC73OverAOS70, PC73, PC75, PC76, V4Only, HiddenFromV4, OtherBIOSUUID}
}

// A release is what a Profile serves.
type release struct {
	pc, aos string
	// minors holds the N of the highest v4.N of each namespace.
	minors                  map[string]int
	silent                  bool // it does not announce them
	noV3                    bool
	oldNICs, newNICs        bool
	biosFilter              bool
	hideVMs, otherBIOSUUIDs bool
}

func (p Profile) release() (release, error) {
	minors := func(vmm, clusters, prism int) map[string]int {
		return map[string]int{"vmm": vmm, "clustermgmt": clusters, "prism": prism}
	}
	switch p {
	case V3Only:
		return release{pc: "pc.2024.1.0.1", aos: "6.5.4.5"}, nil
	case PC2024:
		return release{pc: "pc.2024.3.0.1", aos: "7.0", minors: minors(0, 0, 0), silent: true, oldNICs: true}, nil
	case PC73OverAOS70:
		return release{pc: "pc.7.3.1.3", aos: "7.0.1", minors: minors(1, 1, 1), oldNICs: true}, nil
	case PC73, HiddenFromV4, OtherBIOSUUID:
		return release{
			pc: "pc.7.3.1.3", aos: "7.3.1", minors: minors(1, 1, 1), oldNICs: true, newNICs: true,
			hideVMs: p == HiddenFromV4, otherBIOSUUIDs: p == OtherBIOSUUID,
		}, nil
	case PC75:
		return release{pc: "pc.7.5", aos: "7.5", minors: minors(2, 2, 2), oldNICs: true, newNICs: true}, nil
	case PC76, "":
		return release{pc: "pc.7.6", aos: "7.6", minors: minors(3, 2, 4), oldNICs: true, newNICs: true, biosFilter: true}, nil
	case V4Only:
		return release{pc: "pc.8.0", aos: "8.0", minors: minors(5, 4, 6), noV3: true, newNICs: true, biosFilter: true}, nil
	}
	return release{}, fmt.Errorf("unknown profile %q; want one of %q", p, Profiles())
}
