"""Sample data: about 200 invented conversations, played through the real writer."""
