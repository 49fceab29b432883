package fakecluster

// DropConnections ends every watch, so that each client has to ask for its watches again.
func (c *Cluster) DropConnections() { c.server.CloseClientConnections() }
