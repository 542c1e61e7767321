"""Where the checks run: off the event loop, so that other streams go on."""

from dossier.web.threads import python_threads

CHECKING = python_threads("checks")
