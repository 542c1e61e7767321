"""The search loop: tools, budget, deadline and stop reasons. It knows no model, transport or store."""
