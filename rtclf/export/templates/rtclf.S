/* rtclf @version@ for @target@: generated code and parameters. rtclf.h declares the functions. */

/* On a Teensy, .progmem keeps the parameters in flash, which is slower than RAM. */
#ifndef RTCLF_PARAMS_SECTION
#define RTCLF_PARAMS_SECTION .rodata.rtclf_params
#endif

@code@
	.section RTCLF_PARAMS_SECTION,"a",%progbits
	.balign 64
rtclf_params:
@params@
