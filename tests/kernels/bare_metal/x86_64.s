# Entry point for Bochs: run the plans, print their results through its debug port, and power off.
        .text
        .global _start
_start: mov     $_start, %rsp
        mov     $__bss_start, %rdi
        mov     $_end, %rcx
        sub     %rdi, %rcx
        xor     %eax, %eax
        rep stosb
        call    run_plans
        mov     %rax, %rbx
        mov     $0xe9, %dx
        mov     $marker, %rsi
        mov     $8, %ecx
        rep outsb
        mov     $work, %rsi
        mov     %rbx, %rcx
        rep outsb
        mov     $0x8900, %dx
        mov     $off, %rsi
        mov     $8, %ecx
        rep outsb
marker: .ascii  "RESULTS:"
off:    .ascii  "Shutdown"
