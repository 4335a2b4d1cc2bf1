"""The policy in force, and its replacement when the file changes."""

from pathlib import Path

from inference.policy import DEFAULT_POLICY, parse_policy, read_policy_file
from schemas.errors import SettingsError


class LivePolicy:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.current = DEFAULT_POLICY
        self._handled: bytes | None = None
        if path:
            self._handled = read_policy_file(path)
            self.current = parse_policy(self._handled, path)
        self._last_read = self._handled

    def follow_file(self) -> bool:
        """Whether there is a new policy. Raises SettingsError, once, for a file that is broken or gone."""
        if self._path is None:
            return False
        try:
            content = read_policy_file(self._path)
        except SettingsError:
            content = None
        # The same at two looks in a row, because half of a file that is being saved can be valid.
        settled, self._last_read = content == self._last_read, content
        if not settled or content == self._handled:
            return False
        self._handled = content
        self.current = parse_policy(read_policy_file(self._path) if content is None else content, self._path)
        return True
