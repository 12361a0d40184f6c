package translate

import (
	"regexp"
	"strings"
)

// The instance type is a label that workloads select on, so these rules give exactly the names that
// cloud-provider-vsphere gives, gaps included: a guest ID that it does not know stays "unknown".

// The guest IDs, less "Guest", whose name is the first group that matches: as it is, or in lower case.
var (
	sameCase = regexp.MustCompile(`^(?:` +
		`(asianux[34]|centos[67]|debian(?:[4-9]|10)|oracleLinux[67]|rhel[3-7]|sles1[0-2]|solaris10)(?:_64)?|` +
		`(asianux[57]|rhel(?:[89]|10)|solaris11)_64|` +
		`(fedora|freebsd|mandriva|opensuse|oracleLinux|suse|ubuntu)(?:64)?|` +
		`(coreos)64|` +
		`(darwin)(?:64|1[01]|1[0-6]_64)?|` +
		`((?:centos|sles)(?:64)?|dos|eComStation2?|mandrake|netware[4-6]|nld9|oes|openServer[56]|os2|other|rhel2|sjds|` +
		`solaris[6-9]|vmkernel(?:5|6|65)?)` +
		`)$`)
	lowerCase = regexp.MustCompile(`^(?:` +
		`(turboLinux|winLonghorn|winNet(?:Datacenter|Enterprise|Standard)|winVista|winXPPro)(?:64)?|` +
		`(unixWare7|windowsHyperV|win(?:31|9[58]|2000(?:AdvServ|Pro|Serv)|Me|NT|NetBusiness|NetWeb|XPHome))|` +
		`other(?:2[46]x|3x)?(Linux)(?:64)?|generic(Linux)|vmware(Photon)64` +
		`)$`)
)

func osName(guestID string) string {
	switch guestID {
	case "otherGuest64":
		return "other"
	case "redhatGuest":
		return "rhel"
	case "windows7Guest", "windows7_64Guest":
		return "win7"
	case "windows8Guest", "windows8_64Guest":
		return "win8"
	case "windows9Guest", "windows9_64Guest":
		return "win10"
	case "windows7Server64Guest":
		return "win7server"
	case "windows8Server64Guest":
		return "win8server"
	case "windows9Server64Guest":
		return "win10server"
	}
	if stem, ok := strings.CutSuffix(guestID, "Guest"); ok {
		if groups := sameCase.FindStringSubmatch(stem); groups != nil {
			return strings.Join(groups[1:], "")
		}
		if groups := lowerCase.FindStringSubmatch(stem); groups != nil {
			return strings.ToLower(strings.Join(groups[1:], ""))
		}
	}
	return "unknown"
}
