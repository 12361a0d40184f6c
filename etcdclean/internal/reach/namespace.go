package reach

// Namespace is that of the etcd pods.
func (p *Pods) Namespace() string { return p.namespace }
