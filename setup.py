from glob import glob

from setuptools import find_packages, setup

NODES = (
    "aligner",
    "brightness",
    "list_parameters",
    "nav2_follower",
    "player",
    "student",
    "teacher",
    "tracker",
    "visualizer",
)

setup(
    name="rgbt_mpt",
    version="0.2.0",
    description="Tracks people by day and in total darkness, with an RGB and a thermal camera",
    license="AGPL-3.0-only",
    python_requires=">=3.10",
    packages=find_packages(include=["rgbt_mpt", "rgbt_mpt.*"]),
    package_data={"": ["py.typed", "*.html", "static/*", "presets/*.yaml", "messages/*.msg"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rgbt_mpt"]),
        ("share/rgbt_mpt", ["package.xml"]),
        ("share/rgbt_mpt/launch", glob("launch/*.launch.py")),
        ("share/rgbt_mpt/config", glob("config/*.*")),
        ("share/rgbt_mpt/config/cameras", glob("config/cameras/*.yaml")),
    ],
    install_requires=[
        "lap>=0.5.12",
        "lz4",
        "matplotlib",
        "mcap>=1.2",
        "numpy>=1.21",
        "opencv-python>=4.5",
        "openvino>=2024.6",
        "openvino-telemetry>=2026.5.1",  # honors OPENVINO_TELEMETRY_OPTOUT
        "pillow",
        "pydantic>=2.7",
        "pyyaml",
        "rosbags>=0.11",
        "scipy",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        "train": [
            "flask>=3.1",
            "jinja2",
            "nncf",
            "onnx",
            "safetensors",
            "torch>=2.5.0a0",  # admits the pre-release builds of NVIDIA's JetPack
            "torchvision",
            "ultralytics==8.4.277",  # exact, because training calls its internals
        ],
        "hf": ["timm", "transformers"],
        # Not a requirement of any other extra, because it shadows onnxruntime-gpu.
        "onnxruntime": ["onnxruntime"],
        "test": ["hypothesis", "playwright", "pytest"],
        # The reference implementation in the metric tests. It requires NumPy 2.
        "trackeval": ["trackeval"],
        "lint": ["import-linter", "mypy", "ruff", "types-PyYAML", "types-tqdm"],
        "benchmarks": ["psutil", "pycocotools", "trackers"],
    },
    entry_points={
        "console_scripts": [
            "rgbt-mpt = rgbt_mpt.cli.main:main",
            *(f"{node} = rgbt_mpt.nodes.{node}:main" for node in NODES),
        ]
    },
)
