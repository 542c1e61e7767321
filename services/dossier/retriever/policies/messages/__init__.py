"""The `messages` policy: any language model, behind either API, drives the loop by tool use."""
