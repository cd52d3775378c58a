"""What nearwise serves over HTTP. It calls only the public library."""
