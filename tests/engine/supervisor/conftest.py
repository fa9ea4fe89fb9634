from tests.support.supervision import supervisor  # noqa: F401
