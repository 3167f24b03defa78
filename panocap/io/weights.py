"""Finding pretrained weights by name: a local path, a URL, or the Hugging Face hub."""

import os
from pathlib import Path

from panocap.io.download import Remote, fetch, is_url
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

_HUB_FILE = "hf://"  # hf://owner/repository/path names one file. owner/repository is a model.


def locate(name: str) -> Path:
    """The local file or folder, downloaded if need be. What is here needs no network.

    Downloads go to $PANOCAP_WEIGHTS, which the workflow sets, or else to the user's caches.
    """
    folder = os.environ.get("PANOCAP_WEIGHTS")
    if is_url(name):
        return fetch(Remote(name), _store())
    if (path := Path(name).expanduser()).exists():
        return path
    if not is_hub_name(name):
        raise PanocapError(f"The weights {name} do not exist. Name a path, a URL or a hub model.")
    return _from_hub(name, Path(folder, "hub") if folder else None)


def would_fetch_url(name: str) -> bool:
    return is_url(name) and not Remote(name).place(_store()).exists()


def _store() -> Path:
    return Path(os.environ.get("PANOCAP_WEIGHTS") or Path.home() / ".cache" / "panocap")


def is_hub_name(name: str) -> bool:
    if name.startswith(_HUB_FILE):
        return name.count("/") >= 4
    is_file = name.endswith((".pth", ".pt", ".pkl", ".bin", ".safetensors"))
    return name.count("/") == 1 and name[0].isalnum() and not is_file


def _from_hub(name: str, cache: Path | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download  # Slow to import.

    owner, model, *file = name.removeprefix(_HUB_FILE).split("/", 2)
    repository = f"{owner}/{model}"

    def get(offline: bool) -> Path:
        if file:
            return Path(
                hf_hub_download(repository, file[0], cache_dir=cache, local_files_only=offline)
            )
        patterns = ["*.json", "*.safetensors"]
        folder = Path(
            snapshot_download(
                repository, allow_patterns=patterns, cache_dir=cache, local_files_only=offline
            )
        )
        if not (any(folder.glob("*.safetensors")) and (folder / "config.json").exists()):
            raise FileNotFoundError("it has no config.json with safetensors weights")
        return folder

    try:
        try:
            return get(offline=True)
        except OSError:
            log.info(f"downloading {name} from the Hugging Face hub, once")
            return get(offline=False)
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise PanocapError(
            f"Could not get {name} from the Hugging Face hub ({cause}). Check the name and the "
            "network, or download it yourself and put its path in place of the name."
        ) from None
