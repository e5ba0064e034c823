"""The server of a hub's segments, and those who ask it."""

import os
import socket
from contextlib import closing

import pytest

from pipeline.errors import HubUnavailableError, PipelineError
from pipeline.runtime import segments
from pipeline.runtime.instance import Instance
from pipeline.runtime.segments import SegmentServer

NOBODY = 65534


@pytest.fixture
def instance(tmp_path):
    instance = Instance(tmp_path)
    yield instance
    for path in instance.segments():
        path.unlink()


@pytest.fixture
def server(instance):
    """It answers nothing until it is told to serve, like one whose process is suspended."""
    with closing(SegmentServer(instance, "")) as server:
        yield server


def inode(fd):
    try:
        return os.fstat(fd).st_ino
    finally:
        os.close(fd)


def test_a_suspended_server_delays_only_those_who_miss_the_name(instance, server, monkeypatch):
    with pytest.raises(FileNotFoundError):
        segments.find(instance, 1)
    made = inode(segments.find_or_make(instance, 1))
    assert inode(segments.find(instance, 1)) == inode(segments.find_or_make(instance, 1)) == made

    instance.segment_path(1).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(segments, "ANSWER_TIMEOUT_S", 0.01)
        with pytest.raises(HubUnavailableError, match="suspended"):
            segments.find_or_make(instance, 1)
    with server.serving():
        assert inode(segments.find(instance, 1)) == inode(segments.find_or_make(instance, 1)) == made
    assert (instance.segments(), instance.segment_numbers()) == ([], {1})


def test_a_descriptor_gives_no_right_of_its_own(instance, server):
    os.close(segments.find_or_make(instance, 1))
    instance.segment_path(1).unlink()
    with server.serving():
        fd = segments.find(instance, 1)
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.read(fd, 1)
    assert os.fstat(fd).st_mode & 0o077 == 0
    os.close(fd)


def test_a_silent_client_and_a_malformed_request_disturb_nobody(instance, server):
    made = inode(segments.find_or_make(instance, 1))
    instance.segment_path(1).unlink()
    silent, rude = (socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(2))
    with silent, rude, server.serving():
        for client in (silent, rude):
            client.connect(instance.socket_path(segments.SOCKET))
        rude.send(b"?")
        assert inode(segments.find(instance, 1)) == made


def test_with_its_server_gone_a_removed_segment_is_not_made_again(instance):
    with closing(SegmentServer(instance, "")):
        os.close(segments.find_or_make(instance, 1))
    instance.segment_path(1).unlink()
    with pytest.raises(PipelineError, match="restart the hub"):
        segments.find_or_make(instance, 1)
    segments.remove(instance, 1)
    assert instance.segment_numbers() == set()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to stand for another user")
def test_another_user_can_neither_replace_nor_drop_a_segment(instance, server, monkeypatch):
    made = inode(segments.find_or_make(instance, 1))
    instance.segment_path(1).unlink()
    instance.segment_path(1).touch()
    os.chown(instance.segment_path(1), NOBODY, NOBODY)
    with server.serving():
        assert inode(segments.find(instance, 1)) == made
        monkeypatch.setattr(os, "geteuid", lambda: NOBODY)  # To the server, we are now a colleague.
        segments.remove(instance, 1)
        instance.segment_record(1).touch()
        assert inode(segments.find(instance, 1)) == made
