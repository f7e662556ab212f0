"""Only the adapters use private names of the client libraries, and those names still exist."""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest

import judder
from judder.storage.kafka import faust_adapter

SOURCE_DIRECTORY = Path(judder.__file__).parent
CLIENT_LIBRARIES = {"aiokafka", "faust", "influxdb_client", "kafka", "mode"}
ADAPTERS = {
    "storage/kafka/aiokafka_adapter.py",
    "storage/kafka/faust_adapter.py",
    "storage/kafka/kafka_python_adapter.py",
}
NAMED_TUPLE_API = {"_asdict", "_fields", "_make", "_replace"}
DRIVER = "faust.transport.drivers.aiokafka:"
# The Faust methods that the adapter overrides or calls, each with its parameters and with the code
# in Faust that must still call it.
FAUST_METHODS = {
    "faust:App._create_directories": ("", "faust:App.on_first_start"),
    f"{DRIVER}Consumer._new_consumer_thread": (
        "",
        "faust.transport.consumer:ThreadDelegateConsumer.__init__",
    ),
    f"{DRIVER}Consumer._drain_messages": ("fetcher", "faust.transport.consumer:Fetcher._fetcher"),
    f"{DRIVER}Consumer.perform_seek": ("", "faust.tables.recovery:Recovery"),
    f"{DRIVER}Consumer.verify_event_path": (
        "now tp",
        "faust.transport.consumer:Consumer.verify_all_partitions_active",
    ),
    f"{DRIVER}AIOKafkaConsumerThread._create_worker_consumer": (
        "transport",
        f"{DRIVER}AIOKafkaConsumerThread._create_consumer",
    ),
    f"{DRIVER}AIOKafkaConsumerThread._ensure_consumer": ("", f"{DRIVER}AIOKafkaConsumerThread"),
    f"{DRIVER}AIOKafkaConsumerThread.on_partitions_revoked": (
        "revoked",
        f"{DRIVER}ConsumerRebalanceListener",
    ),
}
# Library code, and a fragment of its source that an adapter relies on.
REQUIRED_FRAGMENTS = [
    ("faust.transport.consumer:ThreadDelegateConsumer.__init__", "self._thread ="),
    ("faust.app.base:BootStrategy", "enable_kafka_producer"),
    ("aiokafka.consumer.fetcher", "records = MemoryRecords("),
    ("kafka.record.memory_records", "return DefaultRecordBatch("),
    ("kafka.record.default_records:DefaultRecordBatch.__next__", "self._read_msg()"),
    ("kafka.record.default_records:DefaultRecordBatch._read_msg", "self._buffer"),
    ("kafka.record.default_records:DefaultRecordBatch._read_msg", "self._pos"),
    ("kafka:KafkaProducer.close", "self._sender.force_close()"),
]


def get_source(name):
    target = pkgutil.resolve_name(name)
    return inspect.getsource(getattr(target, "fun", target))  # a `mode` task wraps its function


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE_API


def get_root_name(node):
    """Return `a` for the expression `a.b.c`, or None if it does not start with a name."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def get_library_imports(tree):
    """Map each name that a module imports from a client library to its qualified name."""
    imports = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {item.asname or item.name.split(".")[0]: item.name for item in node.names}
        elif isinstance(node, ast.ImportFrom):
            imports |= {
                item.asname or item.name: f"{node.module}.{item.name}" for item in node.names
            }
    return {name: path for name, path in imports.items() if path.split(".")[0] in CLIENT_LIBRARIES}


def find_private_uses(source):
    """List the private names and the patches in a module that imports a client library."""
    tree = ast.parse(source)
    imports = get_library_imports(tree)
    if not imports:
        return []
    uses = [path for path in imports.values() if any(map(is_private, path.split(".")))]
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) if get_root_name(node) in imports:
                uses.append(ast.unparse(node))
            case ast.Call(func=ast.Name("setattr"), args=[target, *_]):
                uses += [ast.unparse(node)] * (get_root_name(target) in imports)
            case ast.Attribute(value=ast.Name("self" | "cls")):
                pass
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) if is_private(name):
                uses.append(name)
            case ast.ClassDef() if any(get_root_name(base) in imports for base in node.bases):
                method_names = (getattr(item, "name", "") for item in node.body)
                uses += filter(is_private, method_names)
    return uses


@pytest.mark.parametrize(
    "source",
    [
        "import kafka\nproducer._sender.wakeup()",
        "import kafka\nself._producer._sender.wakeup()",
        "import influxdb_client\nclient.call_api(_preload_content=False)",
        "from aiokafka.consumer import fetcher\nfetcher.MemoryRecords = None",
        "from aiokafka.consumer import fetcher\nsetattr(fetcher, 'MemoryRecords', None)",
        "from aiokafka.record._crecords import cutil",
        "import faust\nclass App(faust.App):\n    def _create_directories(self): pass",
    ],
)
def test_scanner_detects_each_kind_of_private_use(source):
    assert find_private_uses(source)


def test_only_the_adapters_use_private_names_or_patch_a_client_library():
    uses = {
        path.relative_to(SOURCE_DIRECTORY).as_posix(): find_private_uses(path.read_text("utf-8"))
        for path in SOURCE_DIRECTORY.rglob("*.py")
    }

    assert {path: names for path, names in uses.items() if names and path not in ADAPTERS} == {}
    assert all(uses[adapter] for adapter in ADAPTERS)


def test_only_the_faust_adapter_imports_faust():
    importers = [
        path.name
        for path in SOURCE_DIRECTORY.rglob("*.py")
        if any(
            name.split(".")[0] in ("faust", "mode")
            for name in get_library_imports(ast.parse(path.read_text("utf-8"))).values()
        )
    ]

    assert importers == ["faust_adapter.py"]


def test_every_overridden_faust_method_is_listed():
    overridden = {
        name
        for cls in vars(faust_adapter).values()
        if inspect.isclass(cls) and cls.__module__ == faust_adapter.__name__
        for name, value in vars(cls).items()
        if inspect.isfunction(value) and not name.startswith("__") and hasattr(cls.__base__, name)
    }

    assert overridden <= {name.rpartition(".")[2] for name in FAUST_METHODS}


@pytest.mark.parametrize("name", FAUST_METHODS)
def test_faust_still_defines_and_calls_the_method(name):
    expected_parameters, caller = FAUST_METHODS[name]
    message = f"Faust has changed {name}. Update {faust_adapter.__name__}."
    try:
        parameters = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
        is_called = f".{name.rpartition('.')[2]}(" in get_source(caller)
    except AttributeError, ImportError:
        pytest.fail(message)
    assert (parameters, is_called) == (["self", *expected_parameters.split()], True), message


@pytest.mark.parametrize(("name", "fragment"), REQUIRED_FRAGMENTS)
def test_library_still_contains_what_an_adapter_relies_on(name, fragment):
    assert fragment in get_source(name), f"{name} no longer has `{fragment}`. Update its adapter."
