"""The `messages` policy: any model behind a Messages endpoint drives the loop by tool use."""
