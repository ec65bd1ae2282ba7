"""The ASGI application that `serve` runs. It waits for clients on an event loop, and runs Django in threads.

Django's own ASGI handler starts a thread for each request, with no limit on their number or on a body's size
or time, and reads a whole streamed export into memory.
"""
