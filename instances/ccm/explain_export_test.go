package ccm

// Changes lets a test compare a prediction with what the controllers did.
var Changes = changes
