#!/bin/sh
# For the rpm. The deb has a trigger in its place.
ldconfig
