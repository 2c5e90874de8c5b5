# Needs the package libopenmha-dev.
-include /usr/share/openmha/config.mk
INCLUDES ?= -I/usr/include/openmha

@prefix@.so: plugin.cpp ../rtclf.S ../rtclf.h
	$(CXX) -std=c++17 $(CXXFLAGS) -fPIC -shared $(INCLUDES) plugin.cpp ../rtclf.S $(LDFLAGS) -lopenmha -o $@
