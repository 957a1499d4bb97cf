"""Makes out what an agent asks during a call, outside the call process, and finds the answer."""
