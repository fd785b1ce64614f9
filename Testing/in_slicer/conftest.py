# These need the application. Testing/application/test_in_slicer.py runs them from pytest.
collect_ignore_glob = ["*.py"]
