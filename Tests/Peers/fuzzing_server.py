"""The Autobahn suite's fuzzing server, on loopback only. Python 2.7: fuzzing_server.py PORT REPORTS CASE..."""
import sys

from autobahntestsuite.fuzzing import startServer
from twisted.internet import reactor

listen = reactor.listenTCP


def listen_on_loopback(port, factory, backlog=50, interface=""):
    return listen(port, factory, backlog, "127.0.0.1")


# The suite has no setting for the interface, and would listen on all of them.
reactor.listenTCP = listen_on_loopback
startServer({"url": "ws://127.0.0.1:" + sys.argv[1], "outdir": sys.argv[2], "cases": sys.argv[3:]}, webport=0)
reactor.run()
