package instances

// A Remark is something in a config file that its loader does not act on. It holds no secret.
type Remark struct {
	Kind RemarkKind
	File string
	// Text names the setting, and says what becomes of it.
	Text string
}

// A RemarkKind says what is at stake in a [Remark].
type RemarkKind string

// The kinds of [Remark].
const (
	// RemarkUnknownKey is a key that nothing reads, as when it is misspelt.
	RemarkUnknownKey RemarkKind = "UnknownKey"
	// RemarkConflict is a setting that another overrides.
	RemarkConflict RemarkKind = "ConflictingSettings"
	// RemarkLoadBalancers and RemarkRoutes are settings that give the replaced controller that job.
	RemarkLoadBalancers RemarkKind = "LoadBalancers"
	RemarkRoutes        RemarkKind = "Routes"
)
