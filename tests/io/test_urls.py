from rikeras.io.urls import digest_version

FILE = {"name": "bucket/a.tif", "size": 10, "LastModified": 1}


def test_a_tag_of_the_content_outranks_the_time():
    tagged = FILE | {"ETag": "x"}
    assert digest_version(tagged) == digest_version(tagged | {"LastModified": 2})
    assert digest_version(tagged) != digest_version(tagged | {"ETag": "y"})


def test_without_a_tag_the_time_and_the_size_count():
    versions = [FILE, FILE | {"LastModified": 2}, FILE | {"size": 11}]
    assert len({*map(digest_version, versions)}) == 3
