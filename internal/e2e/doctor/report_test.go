package doctor_test

// The exit codes, as docs/doctor.md gives them.
const (
	exitHealthy = iota
	exitFindings
	exitNotChecked
)

// A report is what "-o json" prints.
type report struct {
	Subjects   []subject
	Findings   []finding
	NotChecked []notChecked
}

type subject struct {
	Object, Summary string
	Facts           []fact
}

type fact struct{ Name, Value string }

type finding struct {
	Object, Reason, Cause, Fix, Command string
	Warning                             bool
}

type notChecked struct {
	Checks     []string
	Cause, Fix string
}

// Names that Cluster API and Rancher give their objects.
const (
	controlPlaneLabel = "cluster.x-k8s.io/control-plane"
	clusterNameKey    = "cluster.x-k8s.io/cluster-name"
	importLabel       = "cluster-api.cattle.io/rancher-auto-import"
	turtlesName       = "rancher-turtles-controller-manager"
	agentName         = "cattle-cluster-agent"
)
