/* Live code among much that a linker discards. It is not run. Each function's name starts with that of the
   file that it claims to be in. -DOTHER gives a second unit. */
#define INLINE static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define TIMES_4(make, name) make(name##0) make(name##1) make(name##2) make(name##3)
#define TIMES_16(make, name) TIMES_4(make, name##0) TIMES_4(make, name##1) TIMES_4(make, name##2) TIMES_4(make, name##3)
#define TIMES_64(make, name) TIMES_16(make, name##0) TIMES_16(make, name##1) TIMES_16(make, name##2) TIMES_16(make, name##3)
#define TIMES_256(make, name) TIMES_64(make, name##0) TIMES_64(make, name##1) TIMES_64(make, name##2) TIMES_64(make, name##3)
#define PAD(bytes) __asm__ volatile(".fill " #bytes ", 1, 0")
/* These share one section, so gold gives each an address of its own. They are the size of the live ones. */
#define GONE(name) __attribute__((section(".text.gone"))) void name(void) { gone_step(__COUNTER__ + 1000); }
#define KEPT(name) APART void name(void) { kept_step(__COUNTER__ + 1000); }
#define CALL(name) name();
#ifdef OTHER
#define OWN(name) name##_other
#else
#define OWN(name) name
#endif

extern volatile int sink;
__attribute__((cold)) void kept_rarely(void);

#line 1 "gone"
INLINE void gone_step(int value) { sink = value; PAD(48); }
INLINE void gone_far(void) { PAD(0x8000); sink++; }
void OWN(gone_large)(void) { gone_far(); }
void OWN(gone_in_two_parts)(void) { gone_far(); if (sink) { kept_rarely(); gone_far(); } sink = 1; }
#ifndef OTHER
TIMES_256(GONE, gone_)
#endif

#line 1 "kept"
INLINE void kept_step(int value) { sink = value; PAD(48); }
#ifdef OTHER
volatile int sink;
KEPT(kept_rarely)
#else
TIMES_16(KEPT, kept_)
#endif

/* With --icf, all that follow become one. */
#line 1 "left"
INLINE void left_step(void) { PAD(0x3000); sink--; }
#ifndef OTHER
APART void left_twin(void) { left_step(); }
#endif

#line 1 "right"
INLINE void right_step(void) { PAD(0x3000); sink--; }
APART void OWN(right_twin)(void) { right_step(); }

#ifndef OTHER
void right_twin_other(void);
#line 1 "main"
int main(void) { TIMES_16(CALL, kept_) kept_rarely(); left_twin(); right_twin(); right_twin_other(); }
#endif
