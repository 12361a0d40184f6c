// Package provisiontest tests provisioners, and the controllers that use them.
//
// A controller's tests take a [Fake], which runs the real planner over a platform held in memory.
// The author of a [provision.Platform] puts a [Rig] around its simulator, and calls [Run].
package provisiontest
