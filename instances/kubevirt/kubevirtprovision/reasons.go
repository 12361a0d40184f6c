package kubevirtprovision

// The reasons of conditions and findings, beside those of package provision.
const (
	ReasonImageNotFound        = "ImageNotFound"
	ReasonImageAmbiguous       = "ImageAmbiguous" // several have the display name
	ReasonImageNotReady        = "ImageNotReady"  // it is not imported yet, or the import failed
	ReasonStorageClassNotFound = "StorageClassNotFound"
	ReasonKeyPairNotFound      = "KeyPairNotFound"
	ReasonNetworkNotFound      = "NetworkNotFound"
	ReasonRefused              = "Refused" // Harvester does not accept the VM

	ReasonSecretNotFound   = "SecretNotFound"
	ReasonPVCNotFound      = "PVCNotFound"
	ReasonPVCUnbound       = "PVCUnbound"
	ReasonUnschedulable    = "Unschedulable"
	ReasonQuotaExceeded    = "QuotaExceeded" // Harvester halted the VM
	ReasonStartFailed      = "StartFailed"   // KubeVirt gives the cause
	ReasonGuestAgentSilent = "GuestAgentSilent"
)

// The reasons that only [Explain] gives.
const (
	ReasonVMNotFound = "VMNotFound"
	ReasonPaused     = "Paused"
	ReasonBootOrder  = "BootOrder"  // a blank disk comes before the image
	ReasonBridgeDHCP = "BridgeDHCP" // KubeVirt answers the guest's DHCP requests itself
	ReasonCloudInit  = "CloudInit"  // a trap in the boot data
)
