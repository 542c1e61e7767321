"""Asks a running Dossier service how it and its dependencies are."""

from dossier.api.errors import DossierError
from dossier.api.health import DependencyState
from dossier.client import AsyncClient
from dossier.operations.doctor.finding import Finding


async def check_service(name: str, url: str) -> Finding:
    try:
        async with AsyncClient(url) as client:
            readiness = await client.readiness()
    except DossierError as error:
        return Finding(name, "failed", f"{error.detail} {_cure(name, error)}")
    faults = [_fault(dependency, state) for dependency, state in readiness.dependencies.items() if not state.ok]
    if faults:
        return Finding(name, "warning" if readiness.ready else "failed", " ".join(faults))
    return Finding(name, "ok", f"Ready at {url}: {', '.join(readiness.dependencies)}.")


def _fault(dependency: str, state: DependencyState) -> str:
    return f"Its {dependency} is down: {state.detail or 'see its log.'}"


def _cure(name: str, error: DossierError) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in error.detail:
        return "Use the host name in its certificate, and add its authority to the system's, or to SSL_CERT_FILE."
    return f"`dossier {name}` starts it, and DOSSIER_{name.upper()}_URL says where it is."
