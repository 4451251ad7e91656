"""How to add an extra, which depends on where ctxfold was installed from."""

import json


def install_command(extra: str) -> str:
    from importlib import metadata  # slow to load, and only an error needs it

    try:
        origin = json.loads(metadata.distribution("ctxfold").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {"dir_info": {}}
    match origin:
        case {"dir_info": _}:
            return f"pip install '.[{extra}]' in ctxfold's folder"
        case {"url": url, "vcs_info": {"vcs": vcs, "commit_id": commit}}:
            url = url.replace("file:///", "file://localhost/")  # the pip that comes with Python 3.11 wants a host
            return f"pip install 'ctxfold[{extra}] @ {vcs}+{url}@{commit}'"
        case {"url": url}:
            return f"pip install 'ctxfold[{extra}] @ {url}'"
    return f"pip install 'ctxfold[{extra}]'"
